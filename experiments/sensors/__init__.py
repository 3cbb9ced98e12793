"""`feint place`: choosing sensors, with its workers, its folder and its MLflow run."""
