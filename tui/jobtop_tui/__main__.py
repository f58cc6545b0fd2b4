from jobtop_tui.cli import main

main()
