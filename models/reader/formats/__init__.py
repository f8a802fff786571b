"""What a person sees of a text in HTML or Markdown, and what its markup hides."""
