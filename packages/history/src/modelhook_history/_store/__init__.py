"""Everything that needs the database library."""
