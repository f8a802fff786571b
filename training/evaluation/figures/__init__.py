"""From the replies of the systems and the results of attacks to the figures of `report.json`."""
