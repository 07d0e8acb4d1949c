"""Works out what a restore will do. The client shows that as its plan, and the gate asks again before it acts."""
