"""Docker, Apptainer and native: each builds images and starts commands in them."""
