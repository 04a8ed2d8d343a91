"""Skills as callable tools. Nothing here is imported until a command or a setting asks for it."""
