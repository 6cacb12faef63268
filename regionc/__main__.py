from regionc.cli import main

main()
