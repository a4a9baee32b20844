"""Every group of promises. Each is stored in a file named after its function."""

from promises import interfaces, outputs, stored

GROUPS = {
    observe.__name__: observe
    for observe in (
        interfaces.commands,
        interfaces.choices,
        interfaces.make,
        interfaces.python,
        outputs.json_keys,
        outputs.csv_columns,
        outputs.written_files,
        outputs.yaml_keys,
        stored.case_ids,
        stored.run_folder,
        stored.exported_table,
        stored.submission,
        stored.recipes,
        stored.bundle,
    )
}
