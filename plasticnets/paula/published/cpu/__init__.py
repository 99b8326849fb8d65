"""The published network's fused driver."""
