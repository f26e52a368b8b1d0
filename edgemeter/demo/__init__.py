"""The offline demo: synthetic rooms, and three models that were trained on them."""
