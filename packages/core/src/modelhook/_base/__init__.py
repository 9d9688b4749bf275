"""What every layer needs: errors, checks of arguments, the sync bridge and deadlines."""
