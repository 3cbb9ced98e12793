"""Reading users' documents, tables and graphs, with errors that name the place."""
