"""What SAPIN and PAULA are compared with: Stable-Baselines3 agents and networks trained by backpropagation."""
