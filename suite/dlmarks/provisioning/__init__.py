"""Getting ready what a plan needs: its images, in a runtime, and its references."""
