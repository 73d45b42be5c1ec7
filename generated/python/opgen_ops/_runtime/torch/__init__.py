"""The ops in torch: calls, gradients and export."""
