"""From a decode to a transcript that people use: its words, their times and their confidences."""
