"""The PyTorch front end: Dynamo graphs in, launches out."""
