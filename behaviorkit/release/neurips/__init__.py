"""What a NeurIPS submission needs: the Croissant checker's steps, a merged file, a sample, and a blind variant."""
