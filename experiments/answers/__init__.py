"""Understanding an answer: show, simulate, report and export."""
