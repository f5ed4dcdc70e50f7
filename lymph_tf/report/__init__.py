"""What users read: tables, pages, figures and GeoJSON."""
