"""The module's panel. Each section has a file here and a form in Resources/UI."""
