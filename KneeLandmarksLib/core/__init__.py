"""The nouns that every other part shares, and the geometry between them. Nothing here touches a file."""
