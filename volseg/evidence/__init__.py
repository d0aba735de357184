"""What a kind of scan says of each sample."""
