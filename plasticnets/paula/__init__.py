"""PAULA: plastic spiking neurons as a feature extractor."""
