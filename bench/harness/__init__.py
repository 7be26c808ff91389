"""What every GPU benchmark shares: timing, checking, loading the contenders and reporting."""
