from coseed.cli import main

main()
