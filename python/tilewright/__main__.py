from tilewright._command import main

main()
