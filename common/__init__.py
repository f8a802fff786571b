"""What every other package needs: errors, progress, and outputs that lose nothing."""
