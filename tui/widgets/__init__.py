"""Tables, charts and the canvas that draws them."""
