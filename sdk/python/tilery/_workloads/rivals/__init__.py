"""Chips that can be bought or rented, with what others have measured on them."""
