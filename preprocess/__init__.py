"""The PyTorch side: from photographs and questions to records."""
