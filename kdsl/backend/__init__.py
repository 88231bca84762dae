"""From traced IR to something that runs. Private."""
