"""Run folders, MLflow and figures."""
