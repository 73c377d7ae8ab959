"""The parts of scripts/synth."""
