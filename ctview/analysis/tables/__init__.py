"""Rows, columns, sorting and drill-down: the tables that both front ends show."""
