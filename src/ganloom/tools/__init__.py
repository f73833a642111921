"""How recipes and their tools are declared, and the tools that all recipes have."""
