"""Runs the commands of the manual. test_manual.py has the rules."""
