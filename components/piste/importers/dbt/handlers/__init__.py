"""Code that is packed into a step's procedure and runs in Snowflake, so it imports nothing of Piste."""
