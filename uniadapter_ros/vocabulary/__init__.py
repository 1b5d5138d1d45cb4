"""Class names and prompts, and the class embeddings made from them."""
