"""What ganloom keeps on disk: model files, run folders and exports."""
