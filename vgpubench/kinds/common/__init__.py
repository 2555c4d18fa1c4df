"""What several kinds share: LoadGen's logs, the rate search, and installing software on this computer."""
