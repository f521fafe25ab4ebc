"""From raw measurements to results, findings and expectations."""
