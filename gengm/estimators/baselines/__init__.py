"""The methods that the model is compared with."""
