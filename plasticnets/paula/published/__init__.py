"""The articles' network: any graph of plastic neurons."""
