"""The tables of SONiC's config_db.json."""
