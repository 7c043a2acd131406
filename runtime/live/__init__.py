"""Running a plant by the wall clock, so that it waits for nobody."""
