"""The commands' options. Each imports what it needs only when it runs, so help is quick."""
