"""Joins the engine to Linux and to the wall clock."""
