"""A trained model: the conversation LM with its vocabulary and rescoring weights, and how it is trained."""
