"""The stages from a fetched batch to published events. The worker schedules them."""
