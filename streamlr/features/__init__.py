"""Tables to batches, the same way for trainer and predictor. No socket, file or clock."""
