"""The conversation LM: its components, the state of a conversation, and the weights that mix them."""
