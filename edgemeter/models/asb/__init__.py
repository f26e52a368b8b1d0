"""The networks of ASB (adaptive search for broad-attention vision transformers)."""
