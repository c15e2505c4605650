# The quick part of `make lint`. Run `make format` once first, which installs these tools.
repos:
  - repo: local
    hooks:
      - id: clang-format
        name: clang-format
        entry: clang-format-14 -i
        language: system
        types_or: [c, c++]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types_or: [python, pyi]
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check
        language: system
        types_or: [python, pyi]
